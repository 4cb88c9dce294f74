//! The pieces of JSON that replies are made of.

use panewise_model::Labels;

/// Appends the labels as an object.
pub fn write_labels_json(labels: &Labels, out: &mut Vec<u8>) {
    write_list(*b"{}", labels.iter(), out, |(name, value), out| {
        write_string(name, out);
        out.push(b':');
        write_string(value, out);
    });
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a string can always be written to memory");
}

/// Appends the items between two brackets, with commas between them.
pub fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

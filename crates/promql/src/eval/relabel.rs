//! `label_replace` and `label_join`.

use panewise_model::Labels;

use super::Evaluated;
use crate::Failure;
use crate::matrix::Matrix;
use crate::tree::Relabel;

/// Each nested call can multiply the length of a label.
const MAX_WRITTEN_BYTES: usize = 128 << 20;

impl Relabel {
    pub(super) fn apply(&self, mut input: Matrix) -> Evaluated {
        let bytes = input.labels.iter().map(|labels| self.longest_value(labels));
        if bytes.fold(0, usize::saturating_add) > MAX_WRITTEN_BYTES {
            return Err(Failure::LabelsTooLarge { limit: MAX_WRITTEN_BYTES });
        }
        for labels in &mut input.labels {
            match self {
                Self::Replace { target, template, source, pattern } => {
                    if let Some(captures) = pattern.compiled().captures(labels.get(source)) {
                        let mut value = String::new();
                        captures.expand(template, &mut value);
                        *labels = labels.with(target, &value);
                    }
                }
                Self::Join { target, separator, sources } => {
                    let parts: Vec<_> = sources.iter().map(|source| labels.get(source)).collect();
                    *labels = labels.with(target, &parts.join(separator));
                }
            }
        }
        input.merge_equal_labels()
    }

    fn longest_value(&self, labels: &Labels) -> usize {
        match self {
            Self::Replace { template, source, .. } => {
                template.len() + template.matches('$').count() * labels.get(source).len()
            }
            Self::Join { separator, sources, .. } => {
                sources.iter().map(|source| labels.get(source).len() + separator.len()).sum()
            }
        }
    }
}

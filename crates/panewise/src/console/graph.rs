//! Places the nodes of a graph in columns, each as near its neighbours as it can be.

use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use serde::Deserialize;

/// More would be of no use to a reader, and the layout takes quadratic time.
const MOST_NODES: usize = 300;
const MOST_EDGES: usize = 600;
/// The layout walks every path, and those multiply with each column.
const COLUMNS: u8 = 3;
const ROW: f64 = 100.0;

#[derive(Deserialize)]
pub struct Graph {
    /// Each node's column. Within one, nodes keep their order.
    columns: Vec<u8>,
    /// Each from a node to one of the next column.
    edges: Vec<(usize, usize)>,
}

impl Graph {
    /// Each node's distance from the top, in rows.
    pub fn place(&self) -> Result<Vec<f64>, String> {
        let Self { columns, edges } = self;
        let column = |node: &usize| columns.get(*node).map(|column| u16::from(*column));
        let is_a_step = |(from, to): &(usize, usize)| {
            column(from).is_some_and(|from| column(to) == Some(from + 1))
        };
        if !(1..=MOST_NODES).contains(&columns.len())
            || columns.iter().any(|column| *column >= COLUMNS)
            || edges.len() > MOST_EDGES
            || !edges.iter().all(is_a_step)
        {
            return Err(format!(
                "a graph has from 1 to {MOST_NODES} nodes in {COLUMNS} columns, and at most \
                 {MOST_EDGES} edges, each from one column to the next"
            ));
        }
        let mut graph = VisualGraph::new(Orientation::LeftToRight);
        let nodes = Vec::from_iter(columns.iter().map(|_| {
            let (size, halo) = (Point::new(4.0 * ROW, 0.8 * ROW), Point::new(ROW, 0.2 * ROW));
            graph.add_node(Element {
                shape: ShapeKind::new_box(""),
                pos: Position::new(Point::zero(), size, Point::zero(), halo),
                look: StyleAttr::simple(),
                orientation: Orientation::TopToBottom,
                properties: None,
            })
        }));
        for (from, to) in edges {
            graph.add_edge(Arrow::default(), nodes[*from], nodes[*to]);
        }
        // Its search for fewer crossings takes quartic time, and would undo the caller's order.
        graph.do_it(false, true, false, &mut SVGWriter::new());
        let rows = Vec::from_iter(nodes.iter().map(|node| graph.pos(*node).center().y / ROW));
        let top = rows.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(rows.iter().map(|row| row - top).collect())
    }
}

//! The graph, and the reductions that keep one of its cheapest solutions.

/// Later rounds of reduction find little.
const MOST_ROUNDS: usize = 4;

/// What it costs to supply a vertex, and the position of the vertex that does unless the root does.
pub type Supply = (f64, Option<usize>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Optional,
    /// Open, whether or not anything uses it.
    Forced,
    /// It must be reached. It has no weight, and no arc leaves it.
    Terminal,
}

#[derive(Clone, Copy, Debug)]
pub struct Arc {
    /// The position of an earlier vertex.
    pub from: usize,
    pub cost: f64,
}

#[derive(Clone, Debug)]
pub struct Vertex {
    /// Its position before any reduction.
    pub id: usize,
    pub role: Role,
    /// What it costs to be open, besides the one arc that supplies it.
    pub weight: f64,
    /// The cost of its arc from the root; infinite if it has none.
    pub direct: f64,
    /// Those that enter it, cheapest first.
    pub arcs: Vec<Arc>,
}

impl Vertex {
    /// The cheapest, from the root or an open vertex.
    pub fn supply(&self, is_open: &[bool]) -> Supply {
        let mut cheaper = self.arcs.iter().take_while(|arc| arc.cost < self.direct);
        let open = cheaper.find(|arc| is_open[arc.from]);
        open.map_or((self.direct, None), |arc| (arc.cost, Some(arc.from)))
    }

    pub fn close(&mut self) {
        self.direct = f64::INFINITY;
        self.arcs.clear();
    }

    /// The cost of the shortest path to it without its own weight, and its last vertex.
    fn shortest_path(&self, distances: &[f64]) -> Supply {
        let paths = self.arcs.iter().map(|arc| (distances[arc.from] + arc.cost, Some(arc.from)));
        paths.fold((self.direct, None), |best, path| if path.0 < best.0 { path } else { best })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub vertices: Vec<Vertex>,
}

/// What is decided of a graph, and the independent parts that are not.
#[derive(Default)]
pub(super) struct Reduced {
    /// Infinite if there is no solution.
    pub cost: f64,
    pub opened: Vec<usize>,
    pub parts: Vec<Graph>,
}

impl Graph {
    pub fn size(&self) -> usize {
        self.vertices.iter().map(|vertex| vertex.arcs.len() + 1).sum()
    }

    /// For each vertex, what it costs to supply if nothing else is open, and from which vertex.
    pub fn shortest_paths(&self) -> Vec<Supply> {
        let mut distances = Vec::with_capacity(self.vertices.len());
        let path = |vertex: &Vertex| {
            let path = vertex.shortest_path(&distances);
            distances.push(path.0 + vertex.weight);
            path
        };
        self.vertices.iter().map(path).collect()
    }

    /// What the terminals and the open vertices cost together.
    pub(super) fn cost(&self, is_open: &[bool]) -> f64 {
        let vertices = self.vertices.iter().zip(is_open);
        let used = vertices.filter(|(it, is_open)| **is_open || it.role == Role::Terminal);
        used.map(|(vertex, _)| vertex.weight + vertex.supply(is_open).0).sum()
    }

    pub(super) fn reduce(mut self) -> Reduced {
        let mut reduced = Reduced::default();
        let mut paths = self.drop_dear_arcs(&mut reduced);
        for _ in 0..MOST_ROUNDS {
            if !self.decide_vertices(&paths) {
                break;
            }
            paths = self.drop_dear_arcs(&mut reduced);
        }
        for part in self.split() {
            match part.vertices.as_slice() {
                [alone] if alone.role == Role::Terminal => reduced.cost += alone.direct,
                all if all.iter().all(|vertex| vertex.role == Role::Optional) => {}
                _ => reduced.parts.push(part),
            }
        }
        reduced
    }

    /// Pays for the forced vertices, and drops each arc that costs more than a whole other path.
    ///
    /// A forced vertex becomes a terminal, and the arcs that left it leave the root instead. That is
    /// sound only because there are no cycles: nothing that it supplies can supply it.
    fn drop_dear_arcs(&mut self, reduced: &mut Reduced) -> Vec<Supply> {
        let was_forced: Vec<_> = self.vertices.iter().map(|v| v.role == Role::Forced).collect();
        let (mut distances, mut paths) = (Vec::new(), Vec::new());
        for vertex in &mut self.vertices {
            let direct = vertex.supply(&was_forced).0;
            vertex.direct = direct;
            vertex.arcs.retain(|arc| arc.cost < direct);
            if vertex.role == Role::Forced {
                vertex.role = Role::Terminal;
                reduced.cost += std::mem::take(&mut vertex.weight);
                reduced.opened.push(vertex.id);
            }
            let (shortest, via) = vertex.shortest_path(&distances);
            vertex.arcs.retain(|arc| arc.cost <= shortest && distances[arc.from].is_finite());
            if via.is_some() {
                vertex.direct = f64::INFINITY;
            }
            distances.push(shortest + vertex.weight);
            paths.push((shortest, via));
        }
        paths
    }

    /// Closes the vertices that cannot save what they cost, and forces a terminal's only supplier.
    fn decide_vertices(&mut self, paths: &[Supply]) -> bool {
        let (mut most_saved, mut changed) = (vec![0.0; paths.len()], false);
        for (position, (shortest, via)) in paths.iter().enumerate().rev() {
            let (earlier, [vertex, ..]) = self.vertices.split_at_mut(position) else { continue };
            let cheapest = vertex.arcs.first().map_or(vertex.direct, |arc| arc.cost);
            if vertex.role == Role::Optional && most_saved[position] <= vertex.weight + cheapest {
                changed |= cheapest.is_finite();
                vertex.close();
                continue;
            }
            vertex.arcs.iter().for_each(|arc| most_saved[arc.from] += shortest - arc.cost);
            // The other vertices are judged against the shortest paths, so those must stay.
            via.iter().for_each(|via| most_saved[*via] = f64::INFINITY);
            if let (Role::Terminal | Role::Forced, [only], Some(_)) =
                (vertex.role, vertex.arcs.as_slice(), via)
            {
                earlier[only.from].role = Role::Forced;
                changed = true;
            }
        }
        changed
    }

    /// Its connected parts, leaving the root aside.
    pub(super) fn split(self) -> Vec<Self> {
        fn leader(leaders: &mut [usize], mut position: usize) -> usize {
            while leaders[position] != position {
                leaders[position] = leaders[leaders[position]];
                position = leaders[position];
            }
            position
        }
        let mut leaders: Vec<_> = (0..self.vertices.len()).collect();
        for (position, vertex) in self.vertices.iter().enumerate() {
            for arc in &vertex.arcs {
                let [a, b] = [arc.from, position].map(|end| leader(&mut leaders, end));
                leaders[a.max(b)] = a.min(b);
            }
        }
        // For each vertex, its part and its position there.
        let (mut parts, mut places) = (Vec::<Self>::new(), Vec::<(usize, usize)>::new());
        for (position, mut vertex) in self.vertices.into_iter().enumerate() {
            let known = places.get(leader(&mut leaders, position)).map(|(part, _)| *part);
            let part = known.unwrap_or_else(|| {
                parts.push(Self::default());
                parts.len() - 1
            });
            vertex.arcs.iter_mut().for_each(|arc| arc.from = places[arc.from].1);
            places.push((part, parts[part].vertices.len()));
            parts[part].vertices.push(vertex);
        }
        parts
    }
}

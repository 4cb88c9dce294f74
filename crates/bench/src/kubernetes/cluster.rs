//! A cluster whose pods come and go, as cAdvisor, kube-state-metrics and node_exporter show it.

use panewise::synthetic::{Scrapes, Senders};
use panewise_model::{Duration, Span, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::series::Signal::{Bytes, Constant, Count, During, Seconds};
use super::series::{Series, Target};

pub const NAME: &str = "production";
pub const NODE_JOB: &str = "node-exporter";
const REPLICAS: usize = 10;
const DEPLOYMENTS_PER_NAMESPACE: usize = 10;
const PODS_PER_NODE: usize = 50;
const CORES: usize = 16;
const GIB: f64 = (1 << 30) as f64;
/// A quarter of the pods are replaced each hour.
const MEAN_LIFE_SECS: f64 = 4.0 * 3_600.0;
/// Each mode with its share of a core.
const MODES: [(&str, f64); 8] = [
    ("idle", 0.55),
    ("user", 0.3),
    ("system", 0.1),
    ("iowait", 0.02),
    ("softirq", 0.02),
    ("steal", 0.01),
    ("irq", 0.0),
    ("nice", 0.0),
];
const REASONS: [&str; 5] =
    ["Evicted", "NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError"];

pub fn namespace(index: usize) -> String {
    format!("team-{index}")
}

/// The same seed gives the same series.
pub struct Cluster {
    series: Vec<Series>,
    /// For each replica of each deployment, when its pod is replaced.
    replaced_at: Vec<Timestamp>,
    /// Each node's name and cAdvisor.
    nodes: Vec<(String, Target)>,
    kube_state: Target,
    random: Xoshiro256PlusPlus,
    pub pods_created: usize,
    pub samples: usize,
}

impl Cluster {
    pub fn new(seed: u64, pods: usize, start: Timestamp) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let labels =
            [("cluster", NAME), ("job", "kube-state-metrics"), ("instance", "10.0.0.9:8080")];
        let mut cluster = Self {
            series: Vec::new(),
            replaced_at: vec![start; pods],
            nodes: Vec::new(),
            kube_state: Target::new(&labels, start, &mut random),
            random,
            pods_created: 0,
            samples: 0,
        };
        (0..pods.div_ceil(PODS_PER_NODE)).for_each(|node| cluster.add_node(node, start));
        (0..pods.div_ceil(REPLICAS)).for_each(|deployment| cluster.add_deployment(deployment));
        cluster
    }

    pub fn live_series(&self) -> usize {
        self.series.len()
    }

    /// Every sample since the last call, up to `until`. Each series comes once, with all of its own.
    pub fn scrape(&mut self, until: Timestamp, connections: usize) -> Scrapes {
        for replica in 0..self.replaced_at.len() {
            while self.replaced_at[replica] <= until {
                self.replaced_at[replica] = self.add_pod(replica, self.replaced_at[replica]);
            }
        }
        let (mut senders, mut samples) = (Senders::new(connections), Vec::new());
        self.series.retain_mut(|series| {
            samples.clear();
            let goes_on = series.scrape(until, &mut self.random, &mut samples);
            if !samples.is_empty() {
                senders.push(&series.labels, &samples);
            }
            self.samples += samples.len();
            goes_on
        });
        senders.finish(until)
    }

    fn add_node(&mut self, index: usize, start: Timestamp) {
        let node = format!("node-{index}");
        let mut target = |job, port| {
            let instance = format!("10.1.{}.{}:{port}", index / 250, index % 250);
            Target::new(
                &[("cluster", NAME), ("job", job), ("instance", &instance)],
                start,
                &mut self.random,
            )
        };
        let (exporter, cadvisor) = (target(NODE_JOB, 9100), target("kubelet", 10250));
        let cadvisor = cadvisor.with(&[("node", &node)]).with_own_timestamps();
        self.series.extend([
            self.kube_state.series("kube_node_info", &[("node", &node)], Constant(1.0)),
            cadvisor.series("machine_cpu_cores", &[], Constant(CORES as f64)),
            cadvisor.series("machine_memory_bytes", &[], Constant(64.0 * GIB)),
            exporter.series("node_memory_MemTotal_bytes", &[], Constant(64.0 * GIB)),
            exporter.series("node_memory_MemAvailable_bytes", &[], Bytes(30.0 * GIB)),
        ]);
        for core in (0..CORES).map(|core| core.to_string()) {
            let time = |(mode, share)| {
                exporter.series(
                    "node_cpu_seconds_total",
                    &[("cpu", &core), ("mode", mode)],
                    Seconds(share),
                )
            };
            self.series.extend(MODES.map(time));
            self.series.push(exporter.series(
                "node_cpu_core_throttles_total",
                &[("core", &core)],
                Count(1e-4),
            ));
        }
        for device in ["eth0", "lo", "cni0", "veth1"] {
            for (what, rate) in [("bytes", 2e7), ("drop", 0.01)] {
                self.series.extend(["receive", "transmit"].map(|way| {
                    exporter.series(
                        &format!("node_network_{way}_{what}_total"),
                        &[("device", device)],
                        Count(rate),
                    )
                }));
            }
        }
        self.nodes.push((node, cadvisor));
    }

    fn add_deployment(&mut self, index: usize) {
        let name = format!("app-{index}");
        let state =
            self.kube_state.with(&[("namespace", &namespace(index / DEPLOYMENTS_PER_NAMESPACE))]);
        let mut add = |metric, label, value| {
            self.series.push(state.series(metric, &[(label, &name)], Constant(value)))
        };
        add("kube_deployment_labels", "deployment", 1.0);
        add("kube_deployment_status_replicas_available", "deployment", REPLICAS as f64);
        add("kube_deployment_status_replicas_unavailable", "deployment", 0.0);
        add("kube_service_info", "service", 1.0);
        add("kube_endpoint_info", "endpoint", 1.0);
        add("kube_configmap_info", "configmap", 1.0);
        add("kube_secret_info", "secret", 1.0);
        if index.is_multiple_of(5) {
            add("kube_ingress_info", "ingress", 1.0);
            add("kube_hpa_labels", "hpa", 1.0);
            add("kube_networkpolicy_labels", "networkpolicy", 1.0);
            add("kube_statefulset_labels", "statefulset", 1.0);
            add("kube_daemonset_labels", "daemonset", 1.0);
            let claim = "persistentvolumeclaim";
            add("kube_persistentvolumeclaim_info", claim, 1.0);
            let volume = state.with(&[(claim, &name)]);
            self.series.extend([
                volume.series("kubelet_volume_stats_capacity_bytes", &[], Constant(100.0 * GIB)),
                volume.series("kubelet_volume_stats_used_bytes", &[], Bytes(40.0 * GIB)),
                volume.series("kubelet_volume_stats_inodes", &[], Constant(6_553_600.0)),
                volume.series("kubelet_volume_stats_inodes_used", &[], Count(0.5)),
            ]);
        }
        if index.is_multiple_of(DEPLOYMENTS_PER_NAMESPACE) {
            self.series.push(state.series("kube_namespace_labels", &[], Constant(1.0)));
            self.series.push(state.series("kube_namespace_created", &[], Constant(1.7e9)));
        }
    }

    /// Returns when it ends.
    fn add_pod(&mut self, replica: usize, created: Timestamp) -> Timestamp {
        let random = &mut self.random;
        let started = created + Duration::from_secs(random.random_range(5..60));
        let ended = started
            + Duration::from_secs((-MEAN_LIFE_SECS * (1.0 - random.random::<f64>()).ln()) as i64);
        let (pending, running) = (Span::new(created, started), Span::new(started, ended));
        let deployment = replica / REPLICAS;
        let (workload, namespace) =
            (format!("app-{deployment}"), namespace(deployment / DEPLOYMENTS_PER_NAMESPACE));
        let (pod, uid) = (
            format!("{workload}-7d9c5b6f8-{:05x}", self.pods_created),
            format!("{:032x}", random.random::<u128>()),
        );
        let (node, cadvisor) = &self.nodes[random.random_range(0..self.nodes.len())];
        let identity = [("namespace", &*namespace), ("pod", &pod)];
        let state = self.kube_state.with(&identity).during(Span::new(created, ended));
        let cadvisor = cadvisor.with(&identity).during(running);
        let cgroup = format!("/kubepods/burstable/pod{uid}");
        let (cores, bytes) = (random.random_range(0.01..0.2), random.random_range(0.1..0.9) * GIB);
        let packets = random.random_range(20.0..2_000.0);
        self.pods_created += 1;

        let series = &mut self.series;
        let owner = [("workload", &*workload), ("workload_type", "deployment")];
        series.push(state.series(
            "namespace_workload_pod:kube_pod_owner:relabel",
            &owner,
            Constant(1.0),
        ));
        let state = state.with(&[("uid", &uid)]);
        let origin = [("node", &**node), ("created_by_name", &format!("{workload}-7d9c5b6f8"))];
        series.push(state.series("kube_pod_info", &origin, Constant(1.0)));
        let mut states = |metric, label, all: &[(&str, Span)]| {
            series.extend(
                all.iter()
                    .map(|(value, span)| state.series(metric, &[(label, value)], During(*span))),
            );
        };
        let never = |value| (value, Span::EMPTY);
        let phases = [
            ("Pending", pending),
            ("Running", running),
            never("Succeeded"),
            never("Failed"),
            never("Unknown"),
        ];
        states("kube_pod_status_phase", "phase", &phases);
        states(
            "kube_pod_status_qos_class",
            "qos_class",
            &[("Burstable", Span::ALL), never("BestEffort"), never("Guaranteed")],
        );
        states("kube_pod_status_reason", "reason", &REASONS.map(never));

        let whole = cadvisor.with(&[("id", &cgroup)]);
        series.push(whole.series("container_cpu_usage_seconds_total", &[], Seconds(cores)));
        series.push(whole.series("container_memory_working_set_bytes", &[], Bytes(bytes)));
        for (what, rate) in [
            ("bytes", packets * 700.0),
            ("packets", packets),
            ("packets_dropped", 1e-3),
            ("errors", 1e-4),
        ] {
            series.extend(["receive", "transmit"].map(|way| {
                whole.series(
                    &format!("container_network_{way}_{what}_total"),
                    &[("interface", "eth0")],
                    Count(rate),
                )
            }));
        }

        let has_sidecar = deployment % 5 < 2;
        for (container, share) in
            [(&*workload, 0.9)].into_iter().chain(has_sidecar.then_some(("proxy", 0.1)))
        {
            let image = format!("registry.example/{container}:1.4");
            let used = cadvisor.with(&[
                ("container", container),
                ("image", &image),
                ("id", &format!("{cgroup}/{container}")),
            ]);
            let state = state.with(&[("container", container)]);
            let throttled = if deployment.is_multiple_of(4) { cores * 0.05 } else { 0.0 };
            series.extend([
                used.series("container_cpu_usage_seconds_total", &[], Seconds(cores * share)),
                used.series("container_memory_working_set_bytes", &[], Bytes(bytes * share)),
                used.series("container_cpu_cfs_throttled_seconds_total", &[], Seconds(throttled)),
                used.series("container_oom_events_total", &[], Count(2e-6)),
                state.series("kube_pod_container_info", &[("image", &image)], Constant(1.0)),
                state.series("kube_pod_container_status_running", &[], During(running)),
                state.series("kube_pod_container_status_ready", &[], During(running)),
                state.series("kube_pod_container_status_waiting", &[], During(pending)),
                state.series("kube_pod_container_status_terminated", &[], Constant(0.0)),
                state.series("kube_pod_container_status_restarts_total", &[], Count(1e-5)),
            ]);
            for (metric, headroom) in [
                ("kube_pod_container_resource_requests", 1.0),
                ("kube_pod_container_resource_limits", 2.0),
            ] {
                for (resource, unit, amount) in [("cpu", "core", 0.25), ("memory", "byte", GIB)] {
                    let labels = [("node", &**node), ("resource", resource), ("unit", unit)];
                    series.push(state.series(metric, &labels, Constant(amount * headroom)));
                }
            }
        }
        ended
    }
}

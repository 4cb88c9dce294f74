# Two replicas in front of Prometheus. They share nothing: each learns and fills its own views.
# Set the image and PANEWISE_PROMETHEUS, and create the secret as docs/operations.md shows.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: panewise
spec:
  replicas: 2
  serviceName: panewise-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: panewise}
  template:
    metadata:
      labels: {app.kubernetes.io/name: panewise}
    spec:
      automountServiceAccountToken: false
      # They would add variables that start with PANEWISE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: panewise}
      containers:
        - name: panewise
          image: registry.example/panewise:0.1.0
          env:
            - {name: PANEWISE_PROMETHEUS, value: "http://prometheus:9090"}
            - {name: PANEWISE_TOKEN_FILE, value: /etc/panewise/token}
            - {name: PANEWISE_READ_TOKEN_FILE, value: /etc/panewise/read-token}
          ports:
            - {name: http, containerPort: 9480}
          # Standalone, the log is replayed before the first answer.
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Until the Service has stopped sending to it.
            preStop: {sleep: {seconds: 5}}
          # The default memory_budget is 2 GiB, and running queries come on top.
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /etc/panewise, readOnly: true}
            - {name: spill, mountPath: /tmp}
      volumes:
        - {name: tokens, secret: {secretName: panewise}}
        - {name: spill, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# For Grafana. One client keeps to one replica, which so sees all of a dashboard's repeats.
apiVersion: v1
kind: Service
metadata:
  name: panewise
spec:
  selector: {app.kubernetes.io/name: panewise}
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 9480, targetPort: http}
---
# Names each replica, as panewise-0.panewise-replicas, for scrapes, backups and remote write.
apiVersion: v1
kind: Service
metadata:
  name: panewise-replicas
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: panewise}
  ports:
    - {name: http, port: 9480, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: panewise
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: panewise}

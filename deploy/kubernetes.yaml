# Replicas over one PostgreSQL catalog. See docs/deployment.md for the secret that they need.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: callosity
spec:
  replicas: 2
  selector:
    matchLabels: {app: callosity}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: callosity}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # The pause before the stop, and the 60 s that accepted calls get to finish.
      terminationGracePeriodSeconds: 80
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would begin with CALLOSITY_
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: callosity}
      containers:
        - name: callosity
          image: callosity:latest  # built from deploy/Containerfile, with EXTRAS=[postgres]
          imagePullPolicy: IfNotPresent
          args:
            - --http-port=8080
            - --metrics-port=9090
            - --metrics-host=0.0.0.0
            - --catalog=$(CATALOG_URL)
          envFrom:
            - secretRef: {name: callosity}
          env:
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          # Ports open only once the networks have passed their checks. TensorRT may take minutes.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 10
          lifecycle:
            preStop:  # until the services have stopped sending it calls
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: callosity
spec:
  selector: {app: callosity}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8080, targetPort: http}
---
# A name with every replica's address: for gRPC clients that balance calls, and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: callosity-replicas
  labels: {app: callosity}
spec:
  clusterIP: None
  selector: {app: callosity}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callosity
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: callosity}

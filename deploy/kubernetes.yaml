# Two routers in one group. This file is an example, and has not been run.
apiVersion: v1
kind: ConfigMap
metadata:
  name: trade-router
data:
  # A change to `modules` is taken up without a restart.
  router.yaml: |
    input:
      kafka:
        brokers: kafka:9093
        topics: [trades]
        group: trade-router
        tls: true
        sasl: {mechanism: SCRAM-SHA-512, username: router, password: "${PASSWORD}"}
    modules:
      - use: builtin:switch
        config:
          cases: [{when: value.marketid == "nyse"}]
          otherwise: discard
    output:
      kafka: {topic: trades-nyse}
    dead_letter: {topic: trades-dlq}
    delivery: exactly_once
    instance_id: ${POD_NAME}
    admin: {listen: "0.0.0.0:9464"}
---
# A StatefulSet, because a pod's name is its `instance_id` and must outlast it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trade-router
spec:
  replicas: 2
  serviceName: trade-router
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: trade-router}
  template:
    metadata:
      labels: {app: trade-router}
    spec:
      # Longer than `drain_timeout`.
      terminationGracePeriodSeconds: 40
      containers:
        - name: router
          image: wasm-router
          args: [run, /config/router.yaml, --log-format, json]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: trade-router, key: password}
          ports:
            - {name: admin, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            # Raise it for a Python or JavaScript module, whose compiling nears this limit by itself.
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: trade-router}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: totals
  labels: {app.kubernetes.io/name: metercast, app.kubernetes.io/component: totals}
spec:
  replicas: 1  # a second would stand by
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: metercast, app.kubernetes.io/component: totals}
  template:
    metadata:
      labels: {app.kubernetes.io/name: metercast, app.kubernetes.io/component: totals}
    spec:
      terminationGracePeriodSeconds: 90  # to end a transaction and leave the group, even with a slow broker
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables could be taken for settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: totals
          image: metercast
          args: [totals, --config, /etc/metercast/settings/metercast.yaml]
          env:
            - {name: OMP_NUM_THREADS, value: "1"}  # as many as the CPUs requested
          ports:
            - {name: metrics, containerPort: 9108}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          # Not /readyz: a restart cures neither a broker's outage nor a long restore. A stuck process ends itself.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/metercast/settings, readOnly: true}
            - {name: secrets, mountPath: /etc/metercast/secrets, readOnly: true}
            - {name: cache, mountPath: /var/cache/metercast}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: settings}
        - name: secrets
          secret: {secretName: kafka, optional: true, defaultMode: 288}  # 0440
        - name: cache
          emptyDir: {sizeLimit: 256Mi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
# A name with an address for each pod, ready or not, by which Prometheus finds them.
apiVersion: v1
kind: Service
metadata:
  name: totals
  labels: {app.kubernetes.io/name: metercast, app.kubernetes.io/component: totals}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: metercast, app.kubernetes.io/component: totals}
  ports:
    - {name: metrics, port: 9108, targetPort: metrics}

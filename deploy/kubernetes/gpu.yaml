# A patch that gives each worker a GPU. With `--device cuda`, a worker that finds none stops instead of using the CPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # needs no spare GPU
  template:
    spec:
      containers:
        - name: worker
          args: [run, --config, /etc/metercast/settings/metercast.yaml, --device, cuda]
          resources:
            requests: {memory: 4Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}

# Four long-lived workers and a nightly run. The job's tables and its store must be on S3.
#
#   kubectl create secret generic adsl --from-literal=ADSL_TOKEN=$(openssl rand -hex 32) \
#     --from-literal=AWS_REGION=… --from-literal=AWS_ACCESS_KEY_ID=… --from-literal=AWS_SECRET_ACCESS_KEY=…
#   kubectl create configmap adsl-job --from-file=job.toml --from-file=model.adsl
#   kubectl apply -f deploy/kubernetes.yaml    # once `image` names your build of deploy/Dockerfile
#   kubectl create job --from=cronjob/adsl-train first-run
apiVersion: v1
kind: Service
metadata:
  name: adsl-coordinator
spec:
  selector: { app: adsl-coordinator }
  ports:
    - { name: cluster, port: 7050 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adsl-worker
spec:
  replicas: 4
  selector:
    matchLabels: { app: adsl-worker }
  template:
    metadata:
      labels: { app: adsl-worker }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: adsl:0.1.1
          command:
            - adsl-worker
            - --coordinator=adsl-coordinator:7050
            - --listen=0.0.0.0:7051
            - --threads=4
            - --memory=6GiB
            - --log-format=json
          # Workers dial each other by their pods' addresses, so a network policy must let them.
          ports:
            - { name: workers, containerPort: 7051 }
          envFrom:
            - secretRef: { name: adsl }
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext: { runAsNonRoot: true, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: adsl-train
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A new pod resumes from the checkpoint. Bad input (2) and a gate (3) need a person; a held store (4) may be the
      # lease of the pod before, which runs out.
      backoffLimit: 6
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { operator: In, values: [2, 3] }
      template:
        metadata:
          labels: { app: adsl-coordinator }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 120
          containers:
            - name: coordinator
              image: adsl:0.1.1
              command:
                - adsl-coordinator
                - --config=/job/job.toml
                - --listen=0.0.0.0:7050
                - --workers=4
                - --worker-timeout=600
                - --log-format=json
              envFrom:
                - secretRef: { name: adsl }
              ports:
                - { name: cluster, containerPort: 7050 }
              resources:
                requests: { cpu: "2", memory: 4Gi }
              securityContext: { runAsNonRoot: true, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
              volumeMounts:
                - { name: job, mountPath: /job }
                - { name: scratch, mountPath: /tmp }
          volumes:
            - { name: job, configMap: { name: adsl-job } }
            - { name: scratch, emptyDir: {} }

# Twenty tasks, four at a time, each in a guest of its own that reaches one site.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluation
spec:
  completions: 20
  parallelism: 4
  completionMode: Indexed
  template:
    metadata:
      annotations:
        paddock/allow: www.example.com
    spec:
      nodeSelector:
        paddock/node: "true"
      tolerations:
        - {key: paddock/node, operator: Exists}
      restartPolicy: Never
      activeDeadlineSeconds: 3600
      containers:
        - name: task
          image: default
          command: [sh, -ec]
          args:
            - |
              echo "Task $JOB_COMPLETION_INDEX"
              curl -fsS -o /work/out/page.html http://www.example.com/
          resources:
            limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 10Gi}

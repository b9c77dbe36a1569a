# For --node=local: runs report.wasm, from <data-dir>/images, every five minutes, with a volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: report}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Mi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          runtimeClassName: wasm
          restartPolicy: OnFailure
          containers:
            - name: report
              image: localhost/report
              args: [/data/report.txt]
              volumeMounts: [{name: data, mountPath: /data}]
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: report}}

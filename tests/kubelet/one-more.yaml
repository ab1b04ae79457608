# It names its node, so that the kubelet and not the scheduler decides whether one more millicore fits.
apiVersion: v1
kind: Pod
metadata: {name: one-more}
spec:
  nodeName: instance-1
  containers:
    - {name: main, image: "localhost/pause:test", resources: {requests: {cpu: 1m}}}

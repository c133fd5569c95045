apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nameservers.yaml, brokers.yaml, master.yaml]
images:
  # Where you have pushed the image of deploy/container/Dockerfile.
  - {name: tandemq, newName: registry.example.com/tandemq, newTag: latest}

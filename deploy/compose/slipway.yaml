# Read by the API and the worker of docker-compose.yml. docs/config.md has every key.
listen: 0.0.0.0:8080
worker: { listen: 127.0.0.1:8080 }
auth:
  tokens:
    - { name: ops, role: operator, tokenFile: secrets/ops.token }
temporal:
  address: temporal:7233
  namespace: slipway
  uiUrl: http://127.0.0.1:8233
retention: 30d
keyFile: secrets/slipway.key
clusters:
  prod:
    kubeconfig: secrets/kubeconfig
    machines:
      driver: talos
      talosconfig: secrets/talosconfig
    janitor: { reportOnly: true }

# A server's own settings. The steward adds one marked block, and changes no other byte.
tls-san:
  - api.example.test
kube-apiserver-arg:
  - event-ttl=2h

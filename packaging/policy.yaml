# yaml-language-server: $schema=/usr/share/semel/policy.schema.json
# /usr/share/doc/semel/policy.md lists every field. After a change: systemctl reload semel

callers:
  api: {header: [Authorization, X-API-Key]}

limits:
  requests: {window: 300/60s}
  address: {window: 3000/60s, per: ip}

defaults:
  caller: api
  limits: [requests, address]
  idempotency: {}

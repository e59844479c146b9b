# Put your replicas' addresses in place of whelk-1 to whelk-3. Traefik follows changes to this file.
#
# Start each replica with a --drain-delay-secs that is longer than a health check's interval and
# timeout together, such as 5. Traefik then stops using a replica before that refuses anything, so
# no request has to be sent twice. Requests are spread one by one: sequence models need more.
http:
  routers:
    http:
      entryPoints: [http]
      rule: PathPrefix(`/`)
      service: http
    grpc:
      entryPoints: [grpc]
      rule: PathPrefix(`/`)
      service: grpc

  services:
    http:
      loadBalancer:
        servers:
          - url: http://whelk-1:8000
          - url: http://whelk-2:8000
          - url: http://whelk-3:8000
        healthCheck:
          path: /v2/health/ready
          interval: 1s
          timeout: 3s
    grpc:
      loadBalancer:
        servers:
          - url: h2c://whelk-1:8001
          - url: h2c://whelk-2:8001
          - url: h2c://whelk-3:8001
        healthCheck:
          mode: grpc
          interval: 1s
          timeout: 3s

# Traefik 3 in front of whelk's replicas. In this folder: traefik --configFile=traefik.yml
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  http:
    address: ":8000"
  grpc:
    address: ":8001"
    transport:
      respondingTimeouts:
        readTimeout: 0 # or a stream would end after 60 s

providers:
  file:
    filename: replicas.yml

http:
  routers:
    service:
      rule: PathPrefix(`/`)
      middlewares: [flood, rl-gate]
      service: service

  middlewares:
    # The first layer: coarse, and local to this Traefik.
    flood:
      rateLimit:
        average: 20
        burst: 40

    rl-gate:
      forwardAuth:
        address: http://127.0.0.1:8080/check
        # Traefik then writes the X-Forwarded headers itself, whatever the end user sent.
        trustForwardHeader: false
        maxResponseBodySize: 1024

  services:
    # Your service.
    service:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

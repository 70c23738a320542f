# Traefik asks rl-gate before it forwards a request. From this directory:
#
#   rl-gate --config gate.toml &
#   traefik --configFile traefik.yml
#   curl -i http://127.0.0.1:8000/

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8000

providers:
  file:
    filename: routes.yml

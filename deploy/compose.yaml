# A server, three workers and PostgreSQL. docs/deployment.md says what to set.
name: tasuki

x-tasuki: &tasuki
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - ${TEAM_FOLDER:?Set TEAM_FOLDER to the full path of your team's folder}:/team:ro
  depends_on:
    postgres:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 35s # longer than the drain

x-store: &store
  TASUKI_STORE: postgresql://tasuki@postgres/tasuki
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a long random secret}

services:
  server:
    <<: *tasuki
    command: [serve, "${TEAM:-team.py}", --workers, --host, 0.0.0.0]
    environment:
      <<: *store
      TASUKI_TOKEN: ${TASUKI_TOKEN:?Set TASUKI_TOKEN to a long random secret}
    ports:
      - 127.0.0.1:8000:8000 # put a proxy with TLS in front before you widen this
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 20s

  worker:
    <<: *tasuki
    command: [worker, "${TEAM:-team.py}"]
    environment:
      <<: *store
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
      TASUKI_WEBHOOK_URL:
      TASUKI_WEBHOOK_SECRET:
    deploy:
      replicas: 3

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tasuki
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tasuki]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:

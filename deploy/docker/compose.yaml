# Copy to the project's root, beside the Dockerfile.
services:
  worker:
    build: .
    environment:
      QWORKER_URL: redis://redis:6379/0
    # `qworker restart` makes the worker exit with 0, which on-failure would not restart.
    restart: unless-stopped
    # Longer than --grace in the Dockerfile. With `docker run`, pass --stop-timeout 80.
    stop_grace_period: 80s
    # This also stops Redis last, so that the worker can settle its jobs.
    depends_on: [redis]

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]

volumes:
  redis:

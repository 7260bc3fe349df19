# Copy to the project's root. Its requirements.txt names qworker by a path or a git URL, and
# its pyproject.toml names the app under [tool.qworker].
FROM python:3.14 AS build
WORKDIR /app
COPY . .
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir --requirement requirements.txt

FROM python:3.14-slim
COPY --from=build /venv /venv
WORKDIR /app
COPY . .
ENV PATH=/venv/bin:$PATH
USER 65534

# With --name, the probe imports none of the application.
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["qworker", "health", "--name", "shop"]

# In this form the worker is PID 1 and gets the signals. It reaps orphans, so it needs no init.
CMD ["qworker", "work", "--processes", "2", "--grace", "60"]

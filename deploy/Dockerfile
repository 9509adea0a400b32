# One image for servers and workers. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t tasuki .
FROM python:3.11-slim AS build
RUN python -m venv /opt/tasuki
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/tasuki/bin/pip install --no-cache-dir ".[cluster,otel]"

FROM python:3.11-slim
COPY --from=build /opt/tasuki /opt/tasuki
ENV PATH=/opt/tasuki/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 tasuki
USER 10001
WORKDIR /team
EXPOSE 8000
ENTRYPOINT ["tasuki"]
CMD ["--help"]

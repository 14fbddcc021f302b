# Build from the checkout's root: docker build -f docker/Dockerfile -t esstack .
FROM python:3.11-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY mappings /source/mappings
COPY esstack /source/esstack
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[serve]' \
    && rm -r /source \
    && useradd --create-home esstack \
    && install --directory --owner esstack /data
USER esstack
WORKDIR /data
ENV ESSTACK_HOME=/data/home HF_HOME=/data/hub
EXPOSE 8000
HEALTHCHECK --start-period=3m CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["esstack"]

# A full Elasticsearch with a 30-day trial licence, and Kibana, reachable from this machine only.
#
#   export ESSTACK_PASSWORD=$(openssl rand -hex 16) ESSTACK_URL=http://127.0.0.1:9200
#   docker compose -f docker/compose.yaml up --wait
name: esstack

x-password: &password ${ESSTACK_PASSWORD:?choose a password of six or more letters and digits}

services:
  elasticsearch:
    image: docker.elastic.co/elasticsearch/elasticsearch:${ELASTIC_VERSION:-8.19.21}
    environment:
      ELASTIC_PASSWORD: *password
      ES_JAVA_OPTS: -Xms${ELASTIC_HEAP:-2g} -Xmx${ELASTIC_HEAP:-2g}
      discovery.type: single-node
      xpack.license.self_generated.type: trial
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      cluster.routing.allocation.disk.watermark.low: 3gb
      cluster.routing.allocation.disk.watermark.high: 2gb
      cluster.routing.allocation.disk.watermark.flood_stage: 1gb
    ports:
      - 127.0.0.1:${ELASTIC_PORT:-9200}:9200
    volumes:
      - indices:/usr/share/elasticsearch/data
    healthcheck:
      # curl reads the password from its input, which keeps it out of the process list.
      test:
        - CMD-SHELL
        - >-
          echo "user = elastic:$$ELASTIC_PASSWORD" |
          curl --config - --fail --silent --output /dev/null
          'http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=5s'
      interval: 5s
      timeout: 10s
      retries: 60

  # Kibana may not log in as `elastic`, so its own user is given the password first.
  kibana-user:
    image: docker.elastic.co/elasticsearch/elasticsearch:${ELASTIC_VERSION:-8.19.21}
    depends_on:
      elasticsearch:
        condition: service_healthy
    environment:
      ELASTIC_PASSWORD: *password
    entrypoint: [bash, -c]
    command:
      - >-
        printf '{"password": "%s"}' "$$ELASTIC_PASSWORD" |
        curl --config <(echo "user = elastic:$$ELASTIC_PASSWORD") --fail --silent --show-error --retry 10
        --header 'Content-Type: application/json' --data @-
        http://elasticsearch:9200/_security/user/kibana_system/_password

  kibana:
    image: docker.elastic.co/kibana/kibana:${ELASTIC_VERSION:-8.19.21}
    depends_on:
      kibana-user:
        condition: service_completed_successfully
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      ELASTICSEARCH_USERNAME: kibana_system
      ELASTICSEARCH_PASSWORD: *password
      TELEMETRY_OPTIN: "false"
    ports:
      - 127.0.0.1:${KIBANA_PORT:-5601}:5601
    healthcheck:
      test: [CMD-SHELL, curl --fail --silent --output /dev/null http://localhost:5601/api/status]
      interval: 5s
      timeout: 10s
      retries: 60

  # Once an index exists: docker compose -f docker/compose.yaml --profile serve up --wait
  esstack:
    profiles: [serve]
    build:
      context: ..
      dockerfile: docker/Dockerfile
    depends_on:
      elasticsearch:
        condition: service_healthy
    command: [serve, --index, "${SERVE_INDEX:-demo}", --host, 0.0.0.0]
    environment:
      ESSTACK_URL: http://elasticsearch:9200
      ESSTACK_PASSWORD: *password
      ESSTACK_SERVE_KEY: ${ESSTACK_SERVE_KEY:-}
    ports:
      - 127.0.0.1:${SERVE_PORT:-8000}:8000
    volumes:
      - esstack:/data

volumes:
  esstack:
  indices:

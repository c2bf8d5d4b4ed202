# Trains the job in the folder $JOB on two workers, and serves the results on 127.0.0.1:50051.
#
#   export ADSL_TOKEN=$(openssl rand -hex 32) JOB=$PWD/my-job
#   docker compose -f deploy/compose.yaml up --build
name: adsl

x-adsl: &adsl
  image: adsl
  environment:
    ADSL_TOKEN: ${ADSL_TOKEN:?make one with openssl rand -hex 32}

# Workers read the tables themselves, so the job has the same path in every container.
x-job: &job ${JOB:?the absolute path of the folder with job.toml}:/job:ro

services:
  coordinator:
    <<: *adsl
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: adsl-coordinator --config /job/job.toml --store /store --listen 0.0.0.0:7050 --workers 2
    volumes: [*job, "store:/store"]
    stop_grace_period: 1m

  worker:
    <<: *adsl
    pull_policy: never
    command: adsl-worker --coordinator coordinator:7050 --listen 0.0.0.0:7051
    volumes: [*job]
    restart: on-failure
    deploy:
      replicas: 2

  serve:
    <<: *adsl
    pull_policy: never
    command: adsl-coordinator serve --store /store --listen 0.0.0.0:50051
    volumes: ["store:/store:ro"]
    ports: ["127.0.0.1:50051:50051"]
    restart: on-failure

volumes:
  store:

# From the repository's root: docker build -f deploy/Dockerfile -t adsl .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --workspace \
    && cp target/release/adsl-coordinator target/release/adsl-worker /usr/local/bin/ \
    && mkdir /empty

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/adsl-coordinator /usr/local/bin/adsl-worker /usr/local/bin/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /empty /store
EXPOSE 7050 7051 50051
CMD ["adsl-coordinator", "--help"]

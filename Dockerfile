# Images that stand in for NVIDIA's in existing commands; docs/operating.md describes them.
#
#   docker build --target slim -t whelk:slim .      (or full, gpu, client)
#
# tests/e2e/test_images.py replays this file, and fails on an instruction that it does not know.

FROM debian:bookworm-slim AS tools
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates gcc libc6-dev python3 python3-pip \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
# The libraries that the tests run with, and never the system's in their place.
ENV DEPS=conda
COPY environment.yml ./
COPY scripts scripts

FROM tools AS build
COPY . .
RUN python3 -m scripts.release /out && rm -rf build .deps

# The engines do not depend on whelk's sources, so a change to those fetches none of them again.
FROM tools AS onnx
RUN mkdir -p /out/backends && python3 -m scripts.engines onnxruntime /out && rm -rf .deps

# A conda environment cannot be moved, so this stage installs where the image will have it.
FROM tools AS engines
RUN mkdir -p /opt/tritonserver/backends \
    && for engine in openvino tensorflow treelite pytorch; do \
        python3 -m scripts.engines $engine /opt/tritonserver || exit; \
    done \
    && rm -rf .deps

FROM tools AS cuda
RUN mkdir -p /out/backends && python3 -m scripts.engines onnxruntime-gpu /out && rm -rf .deps

FROM debian:bookworm-slim AS base
# curl serves health checks, and brings the libcurl that s3:// repositories use.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates curl libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home --shell /bin/bash triton-server
ENV PATH=/opt/tritonserver/bin:$PATH
# tini passes signals on, and reaps the processes that a Python model leaves behind.
ENTRYPOINT ["tini", "-s", "--"]
CMD ["bash"]

FROM base AS client
COPY scripts/requirements/walkthrough.txt /opt/client/requirements.txt
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/client \
    && /opt/client/bin/pip install --no-cache-dir -r /opt/client/requirements.txt
ENV PATH=/opt/client/bin:$PATH
COPY --from=build /out/install /opt/tritonserver
WORKDIR /workspace
COPY examples/walkthrough/images images
COPY examples/walkthrough/image_client.py src/clients/python/api_v1/examples/
# Later guides name install/. Any user may write here, as `perf_client -f perf.csv` does.
RUN mkdir -p install/python \
    && ln -s /opt/tritonserver/bin install/bin \
    && ln -s /workspace/src/clients/python/api_v1/examples/image_client.py install/python/ \
    && chmod 1777 /workspace
USER 1000:1000

FROM base AS slim
COPY --from=onnx /out /opt/tritonserver
COPY --from=build /out/install /opt/tritonserver
WORKDIR /opt/tritonserver
EXPOSE 8000 8001 8002
USER 1000:1000

FROM slim AS full
COPY --from=engines /opt/tritonserver /opt/tritonserver
# Last, so that of the environment's programs only those that the system lacks are found.
ENV PATH=$PATH:/opt/tritonserver/python/bin

FROM full AS gpu
COPY --from=cuda /out /opt/tritonserver
# The driver comes from the host: by NVIDIA's container toolkit, or mounted at /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/opt/tritonserver/lib/cuda:/usr/local/nvidia/lib64 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# What a build without --target gives.
FROM full AS default

# The image of every gradmesh service. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t gradmesh .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY core core
COPY proto proto
COPY agent agent
COPY orchestrator orchestrator
COPY gradmesh gradmesh
RUN pip wheel --no-deps --wheel-dir /wheels .
RUN python -m venv --without-pip /opt/gradmesh \
    && pip --python /opt/gradmesh/bin/python install -c constraints.txt "$(echo /wheels/gradmesh-*.whl)[sql]"
# The dependencies' own test suites are a seventh of the whole.
RUN find /opt/gradmesh -type d -name tests -prune -exec rm -r {} +
COPY deploy/compose/prepare.py deploy/compose/demo.py /opt/gradmesh/compose/
RUN chmod -R a+rX /opt/gradmesh/compose

FROM python:3.11-slim
COPY --from=build /opt/gradmesh /opt/gradmesh
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/gradmesh
ENV PATH=/opt/gradmesh/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 7400 7401 7480
ENTRYPOINT ["gradmesh"]

# Compiles a CUDA extension in one stage, and ships its wheel in another. See docs/docker.md.
FROM python:3.12-slim-bookworm AS base

# cudaresolve has a Python of its own, so the application's can be any version.
COPY --from=python:3.14-slim-bookworm /usr/local /opt/python
COPY cudaresolve-*.whl /opt/wheels/
RUN /opt/python/bin/python3 -m venv /opt/cudaresolve \
 && /opt/cudaresolve/bin/pip install --no-cache-dir /opt/wheels/cudaresolve-*.whl \
 && python -m venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH:/opt/cudaresolve/bin
WORKDIR /app
COPY requirements.txt target.toml system-packages.sh ./

# This stage fetches nvcc and gcc into its own cache, which the final image does not get.
FROM base AS build
RUN cudaresolve lock requirements.txt torch-scatter --target target.toml \
    --allow-build torch-scatter -o requirements.lock \
 && sh system-packages.sh requirements.lock \
 && PIP_NO_CACHE_DIR=1 cudaresolve install requirements.txt torch-scatter --target target.toml \
    --allow-build torch-scatter --wheel-dir /app/built

# The first stage's lock keeps torch at the version that the wheel was built against.
FROM base
COPY --from=build /app/built /app/built
COPY --from=build /app/requirements.lock ./
RUN cudaresolve lock requirements.txt torch-scatter --target target.toml \
    --find-links /app/built -o requirements.lock \
 && sh system-packages.sh requirements.lock \
 && PIP_NO_CACHE_DIR=1 cudaresolve install requirements.txt torch-scatter --target target.toml \
    --find-links /app/built

COPY entrypoint.sh app.py ./
ENTRYPOINT ["sh", "/app/entrypoint.sh"]
CMD ["python", "app.py"]

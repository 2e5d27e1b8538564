# Locks and installs during the build, which needs no GPU. See docs/docker.md.
FROM python:3.12-slim-bookworm

# cudaresolve has a Python of its own, so the application's can be any version.
COPY --from=python:3.14-slim-bookworm /usr/local /opt/python
COPY cudaresolve-*.whl /opt/wheels/
RUN /opt/python/bin/python3 -m venv /opt/cudaresolve \
 && /opt/cudaresolve/bin/pip install --no-cache-dir /opt/wheels/cudaresolve-*.whl \
 && python -m venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH:/opt/cudaresolve/bin

# target.toml gives the GPU and the driver. Python and glibc are this image's own.
WORKDIR /app
COPY requirements.txt target.toml system-packages.sh ./
RUN cudaresolve lock requirements.txt --target target.toml \
 && sh system-packages.sh requirements.lock \
 && PIP_NO_CACHE_DIR=1 cudaresolve install requirements.txt --target target.toml

COPY entrypoint.sh app.py ./
ENTRYPOINT ["sh", "/app/entrypoint.sh"]
CMD ["python", "app.py"]

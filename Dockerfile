FROM python:3.12-slim

# Triton builds its launchers with a C compiler. CUDA itself comes with torch.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# The largest dependency has a layer of its own, which outlasts changes to the source.
RUN pip install --no-cache-dir "torch>=2.11"
COPY . /source
RUN pip install --no-cache-dir "/source[ray]" && rm -rf /source

RUN useradd --create-home --uid 1000 sfumato && install -d -o sfumato /data
USER sfumato
VOLUME /data

ENV SFUMATO_BASE_DIRECTORY=/data SFUMATO_LISTEN=0.0.0.0
EXPOSE 8188
ENTRYPOINT ["sfumato"]
CMD ["serve"]

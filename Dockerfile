# A Beam worker for Dataflow, Flink and Spark. docs/clusters.md has the commands.
# The launching machine needs the same versions of Python, Beam and pixelroll.
FROM apache/beam_python3.11_sdk:2.77.0

RUN apt-get update \
    && apt-get install -y --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/pixelroll
RUN pip install --no-cache-dir --constraint /opt/pixelroll/requirements.txt '/opt/pixelroll[s3,gcs]'

"""Checks the documented Beam options and the Dockerfile against the installed Beam. No job is sent."""

import re
import shlex
import string

import apache_beam as beam
import pytest
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.transforms import environments

from pixelroll.pipelines.runtime.execution import Execution
from tests.support import ROOT

VALUES = {'IMAGE': 'image:1', 'PROJECT': 'my-project', 'REGION': 'us-central1', 'FLINK': 'flink', 'SPARK': 'spark'}
PAGE = (ROOT / 'docs/clusters.md').read_text()


def documented(runner):
    (line,) = re.findall(rf'-- (--runner={runner} .*)', PAGE.replace('\\\n', ''))
    return shlex.split(string.Template(line).substitute(VALUES))


@pytest.mark.parametrize('runner', ['DaskRunner', 'DataflowRunner', 'FlinkRunner', 'SparkRunner'])
def test_beam_knows_and_accepts_every_documented_option(runner):
    arguments = documented(runner)
    assert not Execution(beam_arguments=arguments).local
    if runner == 'DaskRunner':  # Execution has checked its options itself.
        return
    options = pipeline_options.PipelineOptions([*arguments, '--dry_run=true'])  # Or Beam would look at the bucket.
    assert {argument[2:].partition('=')[0] for argument in arguments} <= options.get_all_options().keys()
    assert PipelineOptionsValidator(options, beam.runners.create_runner(runner)).validate() == []


@pytest.mark.parametrize('runner', ['FlinkRunner', 'SparkRunner'])
def test_the_workers_run_our_image(runner, monkeypatch):
    monkeypatch.setattr(environments, 'python_sdk_dependencies', lambda options: [])  # It would run pip.
    options = pipeline_options.PipelineOptions(documented(runner))
    environment = environments.Environment.from_options(options.view_as(pipeline_options.PortableOptions))
    assert environment.container_image == VALUES['IMAGE']


def test_flink_and_spark_are_given_what_beam_would_otherwise_assume():
    flink = pipeline_options.PipelineOptions(documented('FlinkRunner')).get_all_options(drop_default=True)
    assert 'flink_version' in flink and flink['parallelism'] > 1
    (row,) = re.findall(r'\| Flink \| version (.*?);', PAGE)
    assert re.findall(r'\d+\.\d+', row) == pipeline_options.FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS
    assert '--spark_version=3' in documented('SparkRunner')


def test_the_image_has_the_locked_version_of_beam():
    (version,) = re.findall(r'^FROM apache/beam_python3\.11_sdk:(\S+)$', (ROOT / 'Dockerfile').read_text(), re.M)
    assert f'apache-beam=={version}' in (ROOT / 'requirements.txt').read_text().split()

import os

os.environ.update(
    AWS_EC2_METADATA_DISABLED='true', NO_GCE_CHECK='true', TF_CPP_MIN_LOG_LEVEL='3', TF_USE_LEGACY_KERAS='1'
)

import hypothesis

hypothesis.settings.register_profile('seeded', derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile('seeded')

# Save as .gitlab-ci.yml, or include it, and set the first three variables.
# A merge request that makes a model worse turns red, with the reason in its test report.
# To accept a change, or to make the first baseline, start refresh-baseline and commit the file that it leaves.
variables:
  # Your clone of bayeswf, at a fixed commit; or a path in this repository, such as ./vendor/bayeswf.
  BAYESWF_SOURCE: git+https://git.example.com/your-team/bayeswf.git@COMMIT
  WORKFLOW: models/workflow.yaml
  BASELINE: models/baseline.json
  BAYESWF_CACHE_DIR: $CI_PROJECT_DIR/.bayeswf-cache
  PIP_CACHE_DIR: $CI_PROJECT_DIR/.pip-cache

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.bayeswf:
  image: python:3.12
  cache:
    key: bayeswf
    paths: [.bayeswf-cache, .pip-cache]
    when: always  # the fits of a red run are worth keeping too
  before_script:
    - python -m pip install "$BAYESWF_SOURCE"

gate:
  extends: .bayeswf
  script:  # not after_script, which may not see what before_script installed
    - status=0
    - bayeswf run "$WORKFLOW" --baseline "$BASELINE" --out run --format junit > junit.xml || status=$?
    - if [ "$status" -ne 2 ]; then bayeswf compare --baseline "$BASELINE" run || true; fi  # the tables, for the log
    - exit "$status"
  artifacts:
    when: always
    paths: [run/results.json]
    reports:
      junit: junit.xml

refresh-baseline:
  extends: .bayeswf
  when: manual
  script:
    - bayeswf run "$WORKFLOW" --out run
    - cp run/results.json "$BASELINE"
  artifacts:
    paths: [$BASELINE]

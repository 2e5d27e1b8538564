name: cudaresolve check
description: Check that a lock's CUDA kernels run on your GPU and driver, and mark each line that does not
branding:
  icon: cpu
  color: green

inputs:
  locks:
    description: The locks to check, one on each line
    default: requirements.lock
  gpu:
    description: The GPU, such as A100. By default, the target that the project or the lock declares
  driver:
    description: The driver's version, such as 550
  args:
    description: More flags for `cudaresolve check`, quoted as in a shell
  working-directory:
    description: The folder that the paths count from
    default: "."

runs:
  using: composite
  steps:
    - name: Get a Python for cudaresolve, and leave the job's own on the path
      id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.14"
        update-environment: false
    - name: Install cudaresolve apart from the job's packages
      id: install
      shell: bash
      env:
        BASE: ${{ steps.python.outputs.python-path }}
      run: |
        folder="$RUNNER_TEMP/cudaresolve"
        "$BASE" -m venv "$folder"
        python="$folder/bin/python"
        if [ "$RUNNER_OS" = Windows ]; then python="$folder/Scripts/python.exe"; fi
        "$python" -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "python=$python" >> "$GITHUB_OUTPUT"
    - name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUT_LOCKS: ${{ inputs.locks }}
        INPUT_GPU: ${{ inputs.gpu }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        "$PYTHON" -X utf8 "$GITHUB_ACTION_PATH/tools/github_action.py"

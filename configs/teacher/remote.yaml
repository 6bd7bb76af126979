# A vision-language model behind an OpenAI-compatible endpoint, such as vLLM's.
defaults:
  - expert
  - _self_

kind: remote
url: null                     # such as http://127.0.0.1:8000/v1
model: null                   # the name under which it serves the model
key_variable: REALWARD_API_KEY  # the environment variable that holds the key, which is never stored
timeout: 30.0                 # s for one attempt
attempts: 3
image_format: jpeg            # or png
picture_size: null            # px; default: 384
prompt: null                  # replaces the usual one; {speed} and {command} are filled in
max_tokens: null              # of a reply, with its reasoning; default: 16, or 2048 once that is too few
request: {}                   # further fields, as in +teacher.request.reasoning_effort=none
service:
  batch_size: 16              # these are sent at once
  queue_size: 16
  niceness: 10

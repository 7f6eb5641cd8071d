"""Behaves as Nsight Systems was seen to, on GPUs that the test describes in FAKE_NSYS.

The program runs in a session of its own, after which the report is written. A daemon stays
behind, and the report is lost if that is ended early. The report holds the options it was given.
"""

import json
import os
import subprocess
import sys
import time

settings = json.loads(os.environ["FAKE_NSYS"])
version = settings["version"]
is_new = version >= "2025"
flag = "--gpu-metrics-devices=" if is_new else "--gpu-metrics-device="
arguments = sys.argv[2:]

if sys.argv[1] == "--version":
    print(f"NVIDIA Nsight Systems version {version}-12345v0")
    sys.exit()
if arguments == ["--help"]:
    values = "'cuda-visible', 'all', or a comma separated list" if is_new else "one of GPU IDs"
    print(f"\t{flag}\n\n\t   {values}\n\n\t--trace=\n\n\t   A comma separated list")
    sys.exit()
if arguments == [flag + "help"]:
    print(f"Possible {flag[:-1]} values are:", *settings["devices"], sep="\n\t")
    sys.exit()

count = next(i for i, word in enumerate(arguments) if not word.startswith("-"))
options = dict(word.split("=", 1) for word in arguments[:count])
daemon = subprocess.Popen(
    ["sleep", "1000"],
    start_new_session=True,
    executable=settings["daemon"],
    stdout=subprocess.DEVNULL,
    stderr=subprocess.DEVNULL,
)
print("daemon", daemon.pid, flush=True)
while not os.path.exists(settings.get("start_after", ".")):
    time.sleep(0.01)
status = subprocess.run(arguments[count:], start_new_session=True).returncode
if daemon.poll() is not None:
    sys.exit("Connection to Agent lost.")
stem = options["--output"].replace("%%", "%")
with open(stem + settings.get("ending", ".nsys-rep"), "w") as report:
    json.dump(options, report)
sys.exit(status if status >= 0 else 128 - status)

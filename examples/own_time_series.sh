#!/bin/bash
# A classifier from region time series made elsewhere, and a table of your own.
#
#   examples/own_time_series.sh [FOLDER]
#
# The series written here are synthetic. For yours, name their folder, your table and its column of labels.
set -euo pipefail
folder=${1:-time-series-example}
python "$(dirname "$0")/synthetic.py" time-series "$folder"

adpipe import "$folder/series" --labels "$folder/participants.csv" --tr 2 -o "$folder/derivatives"

# --folds and --epochs only keep the example quick.
adpipe train --target group --features age --folds 2 --epochs 3 -d "$folder/derivatives" -o "$folder/run"

#!/bin/bash
# From an ADNI download to the reports.
#
#   examples/adni.sh [FOLDER [DOWNLOAD]]
#
# DOWNLOAD holds ADNI's scans or zips, and its CSV files. Without it, a synthetic one is written, whose scores say
# nothing about the disease.
set -euo pipefail
folder=${1:-adni-example}
download=${2:-$folder/synthetic-download}
[ $# -ge 2 ] || python "$(dirname "$0")/synthetic.py" download "$download"

# What is there, before any work.
adpipe preprocess "$download" -o "$folder/derivatives" --dry-run

# Status 1 means that some scans failed. The report gives the reasons, and the others can be trained on.
adpipe preprocess "$download" -o "$folder/derivatives" || [ $? -eq 1 ]

# Or --task six-stage, for a download with all six groups.
adpipe train --task CN-vs-AD -d "$folder/derivatives" -o "$folder/CN-vs-AD"

echo "Quality control: $folder/derivatives/report.html"
echo "Scores:          $folder/CN-vs-AD/report.html"

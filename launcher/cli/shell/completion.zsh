#compdef gpulaunch
# Completion of gpulaunch for zsh. It asks gpulaunch itself what may come next.

_gpulaunch() {
  local -a answer offers
  local line program=${(Q)words[1]} found=1
  answer=("${(@f)$("${program/#\~/$HOME}" --complete "${(@Q)words[2,CURRENT-1]}" \
    "${(Q)PREFIX}" 2>/dev/null)}")

  for line in "${(@)answer[2,-1]}"; do
    offers+=("${${line/$'\t'/:}%:}")
  done
  _describe gpulaunch offers && found=0

  compset -P 1 '--[^=]##='
  case ${answer[1]:-files} in
    files) _files && found=0 ;;
    folders) _files -/ && found=0 ;;
    programs) _alternative 'commands:program:_command_names -e' 'files:file:_files' && found=0 ;;
  esac
  return found
}

# From $fpath, this file is the function's first call. Otherwise it is being sourced.
if [[ $funcstack[1] == _gpulaunch ]]; then
  _gpulaunch "$@"
else
  compdef _gpulaunch gpulaunch
fi

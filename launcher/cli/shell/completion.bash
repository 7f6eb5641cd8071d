# shellcheck shell=bash
# Completion of gpulaunch for bash. It asks gpulaunch itself what may come next.

_gpulaunch() {
  local rest=${COMP_LINE:0:COMP_POINT} words=() answer=() piece i
  # bash splits a word at = and :, so pieces with no space between them are joined again.
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then words+=(""); fi
    rest=${rest#"${rest%%[![:space:]]*}"}
    piece=${COMP_WORDS[i]}
    if ((i == COMP_CWORD)); then piece=$rest; fi
    words[${#words[@]} - 1]+=$piece
    rest=${rest#"$piece"}
  done
  mapfile -t answer < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)

  # bash replaces only $2, the last piece.
  local kept=${words[${#words[@]} - 1]%"$2"} line
  COMPREPLY=()
  for line in "${answer[@]:1}"; do
    line=${line%%$'\t'*}
    COMPREPLY+=("${line#"$kept"}")
  done

  local kinds
  case ${answer[0]:-files} in
    files) kinds=-f ;;
    folders) kinds=-d ;;
    programs) kinds=-cf ;;
    *) return 0 ;;
  esac
  compopt -o filenames
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$kinds" -- "$2")
}

complete -o bashdefault -F _gpulaunch gpulaunch

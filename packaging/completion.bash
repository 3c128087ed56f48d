# shellcheck shell=bash disable=SC2207 # completions are split into words on purpose
# Bash completion for verbena. Commands, options and keys come from the program's own help.

_verbena() {
	local cur prev words cword
	_init_completion -n = || return
	local verbena=${words[0]/#\~\//$HOME/} help i

	if ((cword == 1)) || [[ $prev == help ]]; then
		help=$("$verbena" --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
		COMPREPLY=($(compgen -W "$help --help --version" -- "$cur"))
		return
	fi

	help=$("$verbena" "${words[1]}" --help 2>/dev/null) || return
	for ((i = 2; i < cword; i++)); do
		[[ ${words[i]} == -* && ${words[i]} != -- ]] || break
		[[ $help =~ \ "${words[i]}"(,\ --[a-z-]+)?\ [A-Z]{2} ]] && ((i++)) # it takes a value
	done

	if ((i > cword)); then
		_verbena_value
	elif ((i == cword)) && [[ $cur == -* || ${words[1]} != run ]]; then
		COMPREPLY=($(compgen -W "$(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")" -- "$cur"))
	elif [[ ${words[1]} == run ]]; then
		[[ ${words[i]} == -- ]] && ((i++))
		_verbena_command "$i"
	fi
}

_verbena_value() {
	if [[ $prev == -o || $prev == --option ]]; then
		compopt -o nospace 2>/dev/null
		COMPREPLY=($(compgen -S = -W "$("$verbena" settings | sed -n '/^$/q; 1!s/ .*//p')" -- "$cur"))
	elif [[ $help == *"$prev FILE"* ]]; then
		_filedir
	elif [[ $help == *"$prev IFACE"* ]]; then
		_available_interfaces
	fi
}

# _verbena_command INDEX: hands over to the completion of the command at that index of `words`.
# COMP_WORDS has more words than that, because bash splits KEY=VALUE in three.
_verbena_command() {
	local IFS='' before offset=0
	before=${words[*]:0:$1}
	while [[ ${COMP_WORDS[*]:0:offset} != "$before" ]] && ((offset < COMP_CWORD)); do
		((offset++))
	done
	IFS=$' \t\n'
	_command_offset "$offset"
}

complete -F _verbena verbena

#compdef verbena
# Zsh completion for verbena. Commands, options and keys come from the program's own help.

local verbena=${~words[1]} line
local -a subcommands specs keys match mbegin mend

if ((CURRENT == 2)); then
	subcommands=(${(f)"$($verbena --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
	_describe command subcommands
	return
fi

shift words
((CURRENT--))
keys=($($verbena settings | sed -n '/^$/q; 1!s/ .*//p'))
local -A action=(KEY=VALUE '{compadd -S = -a keys}' FILE _files IFACE _net_interfaces)
for line in ${(f)"$($verbena $words[1] --help 2>/dev/null)"}; do
	[[ $line =~ '^ +((-.), )?(--[a-z-]+)( ([A-Z][A-Z=]+))? +(.*)' ]] || continue
	specs+=('*'${^match[2,3]:#}"[${match[6]//[][]}]${match[5]:+:$match[5]:${action[$match[5]]:- }}")
done
[[ $words[1] == run ]] && specs+=('(-)*::command:_normal')
_arguments -S $specs

# Prints the working directory, and a script that restores the rest of this shell's state.
__carrel_save=:
builtin printf '%s\0' "$PWD"
# The options are restored last, since errexit and xtrace would act on the script itself.
builtin printf "__carrel_options='"; builtin set +o; builtin printf "'\n"
builtin set +e +u +x
builtin shopt -p
builtin umask -p
for __carrel_letter in A B C D E F G H I J K L M N O P Q R S T U V W X Y Z \
	a b c d e f g h i j k l m n o p q r s t u v w x y z _; do
	builtin eval "__carrel_names=(\"\${!$__carrel_letter@}\")"
	for __carrel_name in "${__carrel_names[@]}"; do
		case $__carrel_name in
		# These are carrel's, or describe one process.
		__carrel_* | _ | BASH | BASHOPTS | BASHPID | BASH_* | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS) ;;
		HISTCMD | LINENO | PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID) ;;
		*) builtin declare -p "$__carrel_name" ;;
		esac
	done
done
builtin unset -f __carrel_enter
builtin declare -f
builtin alias -p
builtin printf 'export PWD\n\0'

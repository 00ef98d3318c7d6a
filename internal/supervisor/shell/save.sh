# Prints the working directory, and a script that restores the rest of this shell's state.
printf '%s\0' "$PWD"
# The options are restored last, since errexit and xtrace would act on the script itself.
printf "__carrel_options='"; set +o; printf "'\n"
set +e +u +x
printf 'umask '; umask
unset __carrel_save __carrel_command __carrel_options __carrel_old PWD
set
export -p
printf '\0'

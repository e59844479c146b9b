whelk_unit_test(cli/flag LINKS whelk_cli)

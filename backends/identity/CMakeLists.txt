whelk_backend(identity LINKS deps::jansson)

/* serve.h: the commands that run the server. Each returns the process's exit status. */
#pragma once

/* `whelk serve`: also takes folders and model files, and listens on loopback by default. */
int wk_serve_main(int argc, char **argv);

/* `tritonserver`: the same flags, with Triton's defaults. */
int wk_tritonserver_main(int argc, char **argv);

/* `trtserver`: those flags and the ones that Triton has dropped since 1.12, with 1.12's defaults.
 */
int wk_trtserver_main(int argc, char **argv);

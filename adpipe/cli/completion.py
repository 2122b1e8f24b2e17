import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete adpipe's commands and options.

    \b
    bash: adpipe completion bash >> ~/.bashrc
    zsh:  adpipe completion zsh >> ~/.zshrc
    fish: adpipe completion fish > ~/.config/fish/completions/adpipe.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "adpipe", "_ADPIPE_COMPLETE").source())

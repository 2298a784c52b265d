import { useLayoutEffect } from "react";
import { Canvas } from "./canvas/Canvas";
import { Filmstrip } from "./chrome/Filmstrip";
import { Menu } from "./chrome/Menu";
import { Toast } from "./chrome/Toast";
import { TopBar } from "./chrome/TopBar";
import { Library } from "./dialogs/Library";
import { Painter } from "./dialogs/Painter";
import { SaveAs } from "./dialogs/SaveAs";
import { ChoiceSearch, Search } from "./dialogs/Search";
import { Shortcuts } from "./dialogs/Shortcuts";
import { Viewer } from "./dialogs/Viewer";
import { useStore } from "./state/store";

export function App() {
  const theme = useStore((state) => state.theme);
  const graphKey = useStore((state) => state.graph.key);
  const showsRuns = useStore((state) => state.showsRuns);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  return (
    <>
      <TopBar />
      <main className="canvas">{graphKey && <Canvas key={graphKey} />}</main>
      {showsRuns && <Filmstrip />}
      <OpenDialog />
      <Menu />
      <Toast />
    </>
  );
}

function OpenDialog() {
  const dialog = useStore((state) => state.dialog);
  switch (dialog?.kind) {
    case "search":
      return <Search {...dialog} />;
    case "choice":
      return <ChoiceSearch {...dialog} />;
    case "library":
      return <Library {...dialog} />;
    case "painter":
      return <Painter {...dialog} />;
    case "viewer":
      return <Viewer {...dialog} />;
    case "save":
      return <SaveAs />;
    case "shortcuts":
      return <Shortcuts />;
  }
}

import "./styles/index.css";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { start } from "./state/session";

start();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
